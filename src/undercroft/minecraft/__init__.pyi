from .agent_view import AgentView as AgentView
from .encoders import Gist as Gist
from .encoders import Glance as Glance
from .encoders import Impala as Impala
from .minerl.bridge import MineRLEnv as MineRLEnv
from .sandbox.env import SandboxEnv as SandboxEnv
