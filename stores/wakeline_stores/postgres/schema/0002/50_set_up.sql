-- Sets up the current transaction. Every one of Wakeline's starts with it, and gives the version
-- of the schema that its broker needs.
--
-- These tables swing between empty and millions of rows, so their statistics mislead. With only
-- index scans and nested loops left, the planner finds the same plan whatever they say, and locks
-- rows in the order given. The timeouts keep a frozen broker from holding up the others.
CREATE OR REPLACE FUNCTION wl.set_up(_version int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _ text;
BEGIN
    IF EXISTS (SELECT FROM wl.schema_compatibility WHERE oldest > _version) THEN
        RAISE 'the schema was migrated, and no longer serves version %; upgrade Wakeline', _version;
    END IF;
    _ := set_config('enable_seqscan', 'off', true);
    _ := set_config('enable_bitmapscan', 'off', true);
    _ := set_config('enable_hashjoin', 'off', true);
    _ := set_config('enable_mergejoin', 'off', true);
    _ := set_config('enable_sort', 'off', true);
    _ := set_config('enable_incremental_sort', 'off', true);
    _ := set_config('enable_material', 'off', true);
    _ := set_config('enable_memoize', 'off', true);
    _ := set_config('jit', 'off', true);
    _ := set_config('plan_cache_mode', 'force_generic_plan', true);
    _ := set_config('lock_timeout', '5s', true);
    _ := set_config('idle_in_transaction_session_timeout', '3s', true);
    -- Excludes no one. It marks the transaction as one that another broker may end if it stalls.
    _ := pg_advisory_xact_lock_shared(hashtext('wakeline'), hashtext('{schema}'));
    IF current_setting('synchronous_commit') = 'off' THEN
        _ := set_config('synchronous_commit', 'on', true);
    END IF;
END $$;

