-- Wakeline's schema for SQLite, from version 1 to version 2. The files of this folder are one
-- script, in the order of their names. It can be run again, so it cannot use ADD COLUMN.

BEGIN IMMEDIATE;

