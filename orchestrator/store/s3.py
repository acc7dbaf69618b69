from orchestrator.store.files import s3_store as S3Store  # noqa: F401
