"""Tracks inserts, updates and deletes in the caller's transaction, and delivers them in order."""

from wakeline.entities.change import Change, Kind
from wakeline.entities.entity_type import EntityType
from wakeline.entities.registry import Entities
from wakeline.entities.repository import EntityExists, EntityNotFound, MemoryRepository, Repository

__all__ = [
    "Change",
    "Entities",
    "EntityExists",
    "EntityNotFound",
    "EntityType",
    "Kind",
    "MemoryRepository",
    "Repository",
]
