from .catalogue import agent_settings as agent_settings
from .catalogue import market_rules as market_rules
from .envs.registration import make_market as make_market
from .learners.sb3.agent import Agent as Agent
from .learners.sb3.agent import ensemble_trader as ensemble_trader
from .learners.sb3.training import train as train
from .learners.sb3.vec_env import MarketVecEnv as MarketVecEnv
