"""The way in: bags, videos, KITTI drives and folders of images."""
