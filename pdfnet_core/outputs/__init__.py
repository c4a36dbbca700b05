"""The way out: ROS messages, and the files that `pdfnet segment` writes."""
