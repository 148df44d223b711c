"""Reading a running node's diagnostics."""

from diagnostic_msgs.msg import DiagnosticArray

from tta_ros.ros.client import Client


def adaptation_status(client: Client) -> dict[str, str]:
    """What the node next says about its learning, once its teacher has loaded or failed to."""
    inbox = client.listen(DiagnosticArray, "/diagnostics")
    name = f"{client.node.get_namespace().strip('/')}/segmentation: adaptation"

    def settled() -> dict[str, str]:
        statuses = [status for message in inbox for status in message.status if status.name == name]
        values = {pair.key: pair.value for pair in statuses[-1].values} if statuses else {}
        return {} if values.get("teacher") == "loading" else values

    return client.wait(settled)
