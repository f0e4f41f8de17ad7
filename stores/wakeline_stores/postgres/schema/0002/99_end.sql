-- A broker of version 1 would ignore what this version adds, so it is not served.
INSERT INTO wl.schema_compatibility VALUES (2, 2) ON CONFLICT DO NOTHING;
INSERT INTO wl.schema_version VALUES (2) ON CONFLICT DO NOTHING;
COMMIT;
