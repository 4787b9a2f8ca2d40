"""The built-in algorithms, to derive from. Their methods are those that the runtime has in C++."""

from .authoring.algorithm import Algorithm


class A2C(Algorithm):
    """Advantage actor-critic, in rounds."""

    _built_in = "a2c"


class A3C(Algorithm):
    """Advantage actor-critic, with gradients from the workers."""

    _built_in = "a3c"


class APPO(Algorithm):
    """Asynchronous PPO, with V-trace."""

    _built_in = "appo"


class ApeX(Algorithm):
    """Distributed DQN, with prioritised replay."""

    _built_in = "apex"


class BC(Algorithm):
    """Behaviour cloning."""

    _built_in = "bc"


class CQL(Algorithm):
    """Conservative Q-learning, from a data set."""

    _built_in = "cql"


class DQN(Algorithm):
    """Deep Q-learning."""

    _built_in = "dqn"


class IMPALA(Algorithm):
    """Asynchronous actor-critic, with V-trace."""

    _built_in = "impala"


class IQL(Algorithm):
    """Implicit Q-learning, from a data set."""

    _built_in = "iql"


class MARWIL(Algorithm):
    """Advantage-weighted imitation."""

    _built_in = "marwil"


class PPO(Algorithm):
    """Proximal policy optimisation. Its loss takes the columns "advantage", "return" and "log_prob"."""

    _built_in = "ppo"


class PQN(Algorithm):
    """Q-learning without replay."""

    _built_in = "pqn"


class Rainbow(Algorithm):
    """DQN with its usual extensions."""

    _built_in = "rainbow"


class SAC(Algorithm):
    """Soft actor-critic."""

    _built_in = "sac"


class TD3(Algorithm):
    """Twin delayed deterministic policy gradients."""

    _built_in = "td3"


class TQC(Algorithm):
    """SAC with truncated quantile critics."""

    _built_in = "tqc"


class XQC(Algorithm):
    """SAC with normalised, distributional critics."""

    _built_in = "xqc"
