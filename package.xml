<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>pdfnet_ros</name>
  <version>0.2.0</version>
  <description>
    Semantic segmentation and pole, sign and traffic-light detection with PDFNet.
    The shipped weights learnt from KITTI, CamVid, BDD100K and nuImages, and are for non-commercial use only.
  </description>
  <maintainer email="maintainers@pdfnet-ros.example">pdfnet_ros maintainers</maintainer>
  <!-- The code. -->
  <license file="LICENSE">Apache-2.0</license>
  <!-- The weights in pdfnet_core/weights, from the terms of their training data. -->
  <license>CC-BY-NC-SA-3.0</license>
  <license>CC-BY-NC-SA-4.0</license>
  <license>BDD100K: educational, research and not-for-profit use</license>

  <!-- rosdep has no plain key for the compiler; this one installs GCC on Ubuntu, Debian and RHEL. -->
  <buildtool_depend>g++-static</buildtool_depend>
  <build_depend>python3-dev</build_depend>

  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosbag2_py</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>rviz2</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <test_depend>launch_testing</test_depend>
  <test_depend>launch_testing_ros</test_depend>
  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
