from topics.provisioning import grants

__all__ = ["grants"]
