"""Kinect parameters that MSR-Action3D, UTD-MHAD and NTU RGB+D share."""

from motionfold.data.camera import Camera

# Not calibrated: the focal length is the one that all published point cloud work assumes.
KINECT_320_240 = Camera(fx=280, fy=280, cx=160, cy=120)
KINECT_512_424 = Camera(fx=280, fy=280, cx=256, cy=212)

KINECT_V1_IMAGE_SHAPE = (240, 320)
KINECT_V2_IMAGE_SHAPE = (424, 512)
KINECT_V1_JOINT_COUNT = 20
