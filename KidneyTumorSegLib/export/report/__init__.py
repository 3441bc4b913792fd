"""The tumor board report. The HTML and the PDF are two layouts of the same content."""
