from sin.data.files import read_json_lines as read_rows

__all__ = ["read_rows"]
