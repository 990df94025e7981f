from hypothesis import settings

pytest_plugins = ["tests.support.kafka"]

settings.register_profile("shelfcast", derandomize=True, deadline=None, database=None)
settings.load_profile("shelfcast")
