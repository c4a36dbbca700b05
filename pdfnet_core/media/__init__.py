"""The way in: images, video, KITTI drives, bags and ROS encodings."""
