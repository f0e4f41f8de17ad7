"""A gRPC server that passes calls on to a real broker, and answers as a later release might."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from harness.protocol import open_channel
from wakeline.v1 import types_pb2, worker_pb2, workflow_pb2
from wakeline_broker.rpc.services import SERVICES

NEW_WORD = "from_the_future"
# A state that has not ended and one that has are each replaced by a new one.
NEW_NUMBERS = {
    "State": {types_pb2.STATE_LEASED: 90, types_pb2.STATE_DEAD_LETTERED: 91},
    "WorkflowStatus": {
        workflow_pb2.WORKFLOW_STATUS_RUNNING: 90,
        workflow_pb2.WORKFLOW_STATUS_FAILED: 91,
    },
    "LeaseStatus": {worker_pb2.LEASE_STATUS_RENEWED: 90},
    "Verdict": {worker_pb2.VERDICT_RECORDED: 90},
}
WORDS = ("reason", "waiting_for", "action")
# Fields 1000 to 1003: a varint, eight bytes, a string and four bytes.
NEW_FIELDS = b"\xc0\x3e\x01" + b"\xc9\x3e12345678" + b"\xd2\x3e\x03new" + b"\xdd\x3e1234"
METHODS = {
    f"/{service.full_name}/{each.name}": each for service in SERVICES for each in service.methods
}


class NewerBroker(grpc.GenericRpcHandler):
    """`sent` has the kinds of enum whose new values it has sent."""

    def __init__(self, broker_address):
        self.sent = set()
        self._channel = open_channel(broker_address)
        self._server = grpc.server(ThreadPoolExecutor(32), [self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def close(self):
        self._server.stop(0).wait()
        self._channel.close()

    def service(self, details):
        """On the wire, every call is a stream in both directions."""
        if (method := METHODS.get(details.method)) is None:
            return None
        parse = GetMessageClass(method.output_type).FromString

        def relay(requests, context):
            call = self._channel.stream_stream(details.method)(_until_broken(requests))
            context.add_callback(call.cancel)
            context.send_initial_metadata(())
            try:
                for response in call:
                    yield self._renew(parse(response)).SerializeToString()
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())

        return grpc.stream_stream_rpc_method_handler(relay)

    def _renew(self, message):
        for field, value in message.ListFields():
            if isinstance(value, Message):
                self._renew(value)
            elif field.message_type and not field.message_type.GetOptions().map_entry:
                for each in value:
                    self._renew(each)
            elif field.enum_type and isinstance(value, int):
                setattr(message, field.name, self._number(field.enum_type.name, value))
            elif field.enum_type:
                value[:] = [self._number(field.enum_type.name, each) for each in value]
            elif field.name in WORDS and isinstance(value, str):
                setattr(message, field.name, NEW_WORD)
        message.MergeFromString(NEW_FIELDS)
        return message

    def _number(self, kind, number):
        if new := NEW_NUMBERS.get(kind, {}).get(number):
            self.sent.add(kind)
        return new or number


def _until_broken(requests):
    try:
        yield from requests
    except grpc.RpcError:
        return
