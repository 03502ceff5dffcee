"""Text, HTML, files and plot style, shared by all reports."""
