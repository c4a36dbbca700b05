# docs/how-to/install.md says how to build and run this.
ARG ROS_DISTRO=jazzy
FROM ros:${ROS_DISTRO}-ros-base

SHELL ["/bin/bash", "-o", "pipefail", "-c"]
WORKDIR /opt/pdfnet

# The manifest comes first, so that a change of source does not install these again.
COPY package.xml src/pdfnet_ros/
# ROS's repository keeps only each package's newest version, so none can be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && rosdep update --rosdistro "$ROS_DISTRO" \
    && rosdep install --from-paths src --ignore-src --skip-keys rviz2 -y \
    && apt-get install --no-install-recommends -y python3-venv \
    && rm -rf /var/lib/apt/lists/*

# The venv sees apt's NumPy, which pip therefore leaves as it is.
RUN python3 -m venv --system-site-packages venv \
    && venv/bin/pip install --no-cache-dir rosbags==0.11.9

COPY . src/pdfnet_ros
# hadolint ignore=SC1090
RUN source "/opt/ros/$ROS_DISTRO/setup.bash" \
    && venv/bin/python -m colcon build --base-paths src \
    && rm -rf build log

ENTRYPOINT ["/bin/bash", "-c", "source /opt/pdfnet/install/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "pdfnet_ros", "segment.launch.py"]
