"""The mechanisms that the library and the transfer engine share."""
