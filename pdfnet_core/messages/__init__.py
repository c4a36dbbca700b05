"""ROS messages, read and built, for rclpy and for bags alike."""
