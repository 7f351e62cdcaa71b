"""The PrimoRL environment, and agents for every environment."""

import gymnasium
import lazy_loader

# The public names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

for _name in ("PrimoRL", "QTMRL", "RL4FIN"):
    gymnasium.register(
        f"{_name}-v0",
        entry_point="primorl.envs.registration:make_env",
        vector_entry_point="primorl.envs.registration:make_vector_env",
        kwargs={"env": _name.lower()},
    )
