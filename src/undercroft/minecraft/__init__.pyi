from .agent_view import AgentView as AgentView
from .encoders.gist import Gist as Gist
from .encoders.glance import Glance as Glance
from .encoders.impala import Impala as Impala
from .minerl.bridge import MineRLEnv as MineRLEnv
from .sandbox.env import SandboxEnv as SandboxEnv
