"""Optional parts for plugins. Import the module that you need: see docs/plugin-toolkit.md."""
