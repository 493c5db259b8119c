"""The slots of the function tables, made of whichever native operations a plugin has."""
