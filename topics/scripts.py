from topics.provisioning import acl_commands, topic_commands

__all__ = ["acl_commands", "topic_commands"]
