def create_test_rows(psnr):
    """Return the scores of two test images of different scenes, with mean `psnr`."""
    return [{"image": f"{index}", "split": "test", "scene": f"{index}", "psnr": psnr + index} for index in (-1, 1)]
