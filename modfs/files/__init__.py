"""The file objects that users hold."""
