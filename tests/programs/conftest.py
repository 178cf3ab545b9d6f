from fixtures import churn, own_cache, s3  # noqa: F401
