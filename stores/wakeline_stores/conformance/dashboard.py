"""SignIns and SharedHistoryPolicy: what the dashboards of one store share."""

from typing import Any

from wakeline_broker.contract import HistoryPolicy, SignIn
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.moves import NOW, cancelled, get, new


class SignInTests(Fixtures):
    async def test_a_sign_in_is_kept_until_it_is_removed_or_has_expired(self, store: Any) -> None:
        sign_ins = [SignIn(f"cookie-{n}", "token", "grants", NOW + n) for n in (1, 2, 3, 4)]
        for each in sign_ins[:3]:
            await store.save_sign_in(each, NOW)
        await store.remove_sign_in("cookie-2")
        await store.remove_sign_in("absent")
        await store.save_sign_in(sign_ins[3], NOW + 1)
        assert [await store.sign_in(each.digest) for each in sign_ins] == [
            None,
            None,
            *sign_ins[2:],
        ]


class SharedHistoryPolicyTests(Fixtures):
    async def test_the_last_policy_is_published_and_a_change_is_obeyed(self, store: Any) -> None:
        assert await store.published_history_policy() is None
        for policy in (HistoryPolicy.TRANSITIONS, HistoryPolicy.OFF):
            store.history_policy = policy
            await store.publish_history_policy()
            assert await store.published_history_policy() is policy
        await store.enqueue([new("a")], NOW)
        await store.apply([cancelled(await get(store, "a"))], NOW)
        assert await store.timeline(await get(store, "a"), 10) == []
