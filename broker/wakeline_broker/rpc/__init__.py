"""The gRPC services. They translate the protocol onto `operations`, and spell its answers."""
