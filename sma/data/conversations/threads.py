# MOVED
from sma.data.conversations.written import (
    Thread as Thread,
    compounds as compounds,
    invented_threads as invented_threads,
    thread_history as thread_history,
    written_threads as written_threads,
)
