"""One module for each kind of container. A decoder takes a file's bytes and returns a `Photo`.

With `first_frame_only`, other frames are not decoded. Libraries other than NumPy, Pillow, OpenCV and tifffile
are imported where they are used, because training images have only those.
"""
