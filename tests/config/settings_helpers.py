from lowlight.config.settings import Settings


def create_settings(runs=None, profiles=None, **overrides):
    """Return small settings with the run `base` and the profile `main`, to which `runs` and `profiles` are added."""
    main_profile = {
        "train": {"steps": 10, "lr": 0.01},
        "by_model": {"cidnet": {"options": {"width": 16}, "crop": 48}, "gainnet": {"options": {"jitter": 0.1}}},
        "by_dataset": {"sid": {"cidnet": {"batch": 3}}},
    }
    values = {
        "profile": "main",
        "dataset": "sid",
        "seeds": [0],
        "selected": ["base"],
        "metrics": ["psnr"],
        "runs": {"base": {"model": "cidnet", "prs": 0.5, "against": "gamma", "label": "Base"}} | (runs or {}),
        "models": {"cidnet": {"edge": 50}, "gainnet": {"ssim": 0.3}},
        "profiles": {"main": main_profile} | (profiles or {}),
    }
    return Settings.from_dict(values | overrides)
