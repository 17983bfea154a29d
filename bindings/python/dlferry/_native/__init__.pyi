FEATURES: tuple[str, ...]
VERSION: str
