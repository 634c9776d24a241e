"""From an event to a decision.

Nothing here changes anything, or looks at the machine but through its arguments. So an imaginary machine tests it.
"""

from shellguard.gate.context import GateContext
from shellguard.gate.deciding.connections import decide_inet, decide_reach, decide_unix
from shellguard.gate.deciding.files import decide_change, decide_read
from shellguard.gate.deciding.programs import decide_exec
from shellguard.gate.decisions import Decision
from shellguard.gate.events import BindLinkLocal, Change, ConnectInet, ConnectUnix, Event, Exec, NewSocket, Read


def decide(event: Event, context: GateContext) -> Decision:
    match event:
        case Change():
            return decide_change(event, context)
        case Read():
            return decide_read(event, context)
        case Exec():
            return decide_exec(event, context)
        case ConnectInet():
            return decide_inet(event, context)
        case ConnectUnix():
            return decide_unix(event, context)
        case NewSocket() | BindLinkLocal():
            return decide_reach(event, context)
