"""A NumPyro model as a weighted posterior, sampled by NumPyro's NUTS. Needs the `audit` extra."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bater.audit.posterior import Draws, WeightedPosterior
from bater.core.errors import InputError, did_you_mean, listing

try:
    import jax
    from jax.flatten_util import ravel_pytree
    from numpyro import handlers
    from numpyro.infer.hmc import hmc
    from numpyro.infer.util import constrain_fn, initialize_model, potential_energy
    from numpyro.primitives import Messenger
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}. NUTS needs the extra: pip install 'bater[audit]'") from error

# Everything is compiled for this many draws, so that any number of them needs no new compilation.
BLOCK = 100
_TREE_DEPTHS = (7, 10)  # in the warm-up, where an untuned chain would spend most of the time, and after it
_START_RADIUS = 2.0
_MOST_STARTS = 100


class _Chain(NamedTuple):
    position: Any
    step_size: Any
    inverse_mass: Any


class _Weighted(Messenger):
    """A NumPyro handler that multiplies the log likelihood of one site's rows by their weights."""

    def __init__(self, model: Callable[[], Any], site: str, weights: Any) -> None:
        super().__init__(model)
        self.site, self.weights = site, weights

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and msg["name"] == self.site:
            msg["scale"] = self.weights if msg["scale"] is None else self.weights * msg["scale"]


class _Continuous(Messenger):
    """A NumPyro handler that refuses a discrete latent site, which has no gradient for NUTS to follow."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and not msg["is_observed"] and msg["fn"].support.is_discrete:
            raise InputError(
                f"The latent site {msg['name']!r} is discrete, and NUTS samples only continuous ones. "
                "Sum it out of the model, as numpyro.distributions.MixtureSameFamily does for a mixture."
            )


class NumPyroPosterior(WeightedPosterior):
    """A NumPyro model as a weighted posterior, sampled by NUTS in float64. It needs `bater[audit]`.

    Every latent site must be continuous. The sampler is compiled once, since the weights are an argument of
    the compiled code. Each chain goes on from its last position and tuning, and warms up again from there.

    Args:
        model: A NumPyro model that takes no arguments. Bind its data with `functools.partial`.
        site: The name of the observed sample site whose rows are weighted. Its log likelihood must have shape
            (rows,): where a row holds several values, use `.to_event(1)`.
        draws: The number of draws for each chain, a multiple of 100.
        chains: The number of chains, which run one after another.
        warmup: The number of warm-up steps for each chain, a multiple of 100.

    Attributes:
        rows: The number of rows that `site` observes.

    Raises:
        InputError: `chains` is below 1, `draws` or `warmup` is not a positive multiple of 100, NumPyro
            finds no starting point, a latent site is discrete, or `site` is not an observed site with one
            log likelihood a row.

    Example:
        ```python
        import numpy as np
        import numpyro
        import numpyro.distributions as dist
        from bater.audit.nuts import NumPyroPosterior

        def model():
            mean = numpyro.sample("mean", dist.Normal(0, 10))
            numpyro.sample("y", dist.Normal(mean, 1), obs=np.array([0.5, 1.0, 4.0]))

        draws = NumPyroPosterior(model, "y").sample(np.array([1, 1, 0]), seed=0)
        print(draws["mean"].mean())
        ```
    """

    def __init__(
        self, model: Callable[[], Any], site: str, draws: int = 1000, chains: int = 2, warmup: int = 300
    ) -> None:
        if chains < 1 or any(count < BLOCK or count % BLOCK for count in (draws, warmup)):
            raise InputError(f"NUTS needs a chain or more, and draws and warmup in multiples of {BLOCK}.")
        self.model, self.site = model, site
        self.draws, self.chains, self.warmup = draws, chains, warmup
        with jax.enable_x64(True):  # a sum over many rows is too coarse in float32
            try:
                info = initialize_model(jax.random.key(0), _Continuous(model))
            except RuntimeError as error:
                raise InputError(f"NumPyro cannot start: {error} Does its data hold NaN?") from error
            self.rows = _count_rows(info.model_trace, site)
            flat, self._unflatten = ravel_pytree(info.param_info.z)
        self._size = len(flat)
        self._last: dict[int, _Chain] = {}
        self._init_kernel, self._sample_kernel = hmc(potential_fn_gen=self._potential, algo="NUTS")
        self._start, self._advance = jax.jit(self._started), jax.jit(self._advanced)
        self._constrain = jax.jit(jax.vmap(self._constrained))
        self._log_likelihood = jax.jit(jax.vmap(self._row_terms))

    def sample(self, weights: np.ndarray, seed: int, fresh: bool = False) -> Draws:
        """Warm up each chain at these weights, and draw from it.

        Args:
            weights: The non-negative weight of each row, of shape (rows,).
            seed: The seed of the sampler. Unless `fresh` is set, the draws also depend on earlier calls.
            fresh: Whether to restart each chain untuned from a random point, as the first call does. That
                costs a second warm-up.

        Returns:
            Draws that hold each latent and deterministic site by name, with chains x draws entries along the
            first axis.

        Raises:
            InputError: The weights are invalid, or the density is zero or NaN at 100 random starts.
        """
        weights, rng = self.checked(weights), np.random.default_rng(seed)
        blocks, divergences = [], 0
        with jax.enable_x64(True):
            for number in range(self.chains):
                chain = self._last.get(number)
                if chain is None or fresh:  # one more warm-up, since the first is spent on finding the mode
                    chain = _chain_of(self._warmed(self._scattered(weights, rng), weights, rng))
                state = self._warmed(chain, weights, rng)
                for _ in range(self.draws // BLOCK):
                    state, (positions, diverged) = self._advance(state, weights)
                    blocks.append(jax.device_get(self._constrain(positions)))
                    divergences += int(np.sum(np.asarray(diverged)))
                self._last[number] = _chain_of(state)
        values = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        return Draws(values, self.chains, divergences)

    def log_likelihood(self, draws: Draws) -> np.ndarray:
        result = np.empty((len(draws), self.rows))
        with jax.enable_x64(True):
            for first in range(0, len(draws), BLOCK):
                block = {name: values[first : first + BLOCK] for name, values in draws.values.items()}
                result[first : first + BLOCK] = self._log_likelihood(block)
        return result

    def _scattered(self, weights: np.ndarray, rng: np.random.Generator) -> _Chain:
        """Return an untuned chain at a random point where the density and its gradient are finite."""
        mass = np.ones(self._size)
        for _ in range(_MOST_STARTS):
            chain = _Chain(rng.uniform(-_START_RADIUS, _START_RADIUS, self._size), np.float64(1), mass)
            state = self._start(chain, weights, np.int64(0))
            if np.isfinite(state.potential_energy) and np.isfinite(state.z_grad).all():
                return chain
        raise InputError(f"The model's density is zero or NaN at each of {_MOST_STARTS} random starts.")

    def _warmed(self, chain: _Chain, weights: np.ndarray, rng: np.random.Generator) -> Any:
        state = self._start(chain, weights, rng.integers(2**32))
        for _ in range(self.warmup // BLOCK):
            state, _ = self._advance(state, weights)
        return state

    def _potential(self, weights: Any) -> Callable[[Any], Any]:
        model = _Weighted(self.model, self.site, weights)
        return lambda position: potential_energy(model, (), {}, self._unflatten(position))

    def _started(self, chain: _Chain, weights: Any, seed: Any) -> Any:
        return self._init_kernel(
            chain.position,
            self.warmup,
            step_size=chain.step_size,
            inverse_mass_matrix=chain.inverse_mass,
            max_tree_depth=_TREE_DEPTHS,
            trajectory_length=None,
            model_args=(weights,),
            rng_key=jax.random.key(seed),
        )

    def _advanced(self, state: Any, weights: Any) -> Any:
        def step(state: Any, _: None) -> Any:
            state = self._sample_kernel(state, model_args=(weights,))
            return state, (state.z, state.diverging)

        return jax.lax.scan(step, state, length=BLOCK)

    def _constrained(self, position: Any) -> dict[str, Any]:
        return constrain_fn(self.model, (), {}, self._unflatten(position), return_deterministic=True)

    def _row_terms(self, draw: dict[str, Any]) -> Any:
        site = handlers.trace(handlers.substitute(self.model, draw)).get_trace()[self.site]
        return site["fn"].log_prob(site["value"]) * (1.0 if site["scale"] is None else site["scale"])


def _chain_of(state: Any) -> _Chain:
    tuning = state.adapt_state
    return _Chain(*map(np.asarray, (state.z, tuning.step_size, tuning.inverse_mass_matrix)))


def _count_rows(trace: dict[str, Any], site: str) -> int:
    observed = [name for name, each in trace.items() if each["type"] == "sample" and each["is_observed"]]
    if site not in observed:
        raise InputError(
            f"The model observes no site {site!r}.{did_you_mean(site, observed)} "
            f"It observes {listing(observed) or 'none'}."
        )
    shape = np.shape(trace[site]["fn"].log_prob(trace[site]["value"]))
    if len(shape) != 1:
        raise InputError(
            f"Site {site!r} must have one log likelihood a row, but they have shape {shape}. "
            "Where a row holds several values, use .to_event(1)."
        )
    return shape[0]
