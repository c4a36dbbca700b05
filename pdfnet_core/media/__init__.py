"""Frames in and results out: images, video, KITTI drives, bags and ROS encodings."""
