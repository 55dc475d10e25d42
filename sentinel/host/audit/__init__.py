"""Reads the Linux audit log. docs/audit-logs.md says what is sealed, and what a span proves.

files -> lines -> assembly -> recorder -> batches
"""

from sentinel.host.audit.log import AuditLog
from sentinel.host.audit.users import users_who_ran

__all__ = ["AuditLog", "users_who_ran"]
