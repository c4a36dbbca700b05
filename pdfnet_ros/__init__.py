"""The ROS 2 nodes. The algorithms are in pdfnet_core."""
