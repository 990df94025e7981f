"""librdkafka's own mock cluster, on loopback, for answers that a real broker gives only by luck."""

import ctypes
from importlib.metadata import files

OFFSET_FETCH = 9


class MockKafka:
    def __init__(self, brokers=1):
        path = next(f for f in files("confluent-kafka") if f.name.startswith("librdkafka"))
        self._library = ctypes.CDLL(str(path.locate()))
        self._owner = self._pointer("new", 0, None, None, 0)
        self._cluster = self._pointer("mock_cluster_new", self._owner, brokers)
        self.address = ctypes.string_at(self._pointer("mock_cluster_bootstraps", self._cluster))
        self.address = self.address.decode()

    def _pointer(self, name, *arguments):
        function = getattr(self._library, f"rd_kafka_{name}")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def create_topic(self, name):
        self._library.rd_kafka_mock_topic_create(self._cluster, name.encode(), 1, 1)

    def fail_next(self, request, *codes):
        """The next requests of this kind are answered with these error codes."""
        self._library.rd_kafka_mock_push_request_errors_array(
            self._cluster, request, ctypes.c_size_t(len(codes)), (ctypes.c_int * len(codes))(*codes)
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._library.rd_kafka_mock_cluster_destroy(self._cluster)
        self._library.rd_kafka_destroy(self._owner)
