"""Hamiltonian transitions in coordinates where a hierarchical stage is nearly standard normal.

The standard normal part of the motion is a rotation, solved exactly (Shahbaba et al. 2014), so
the step size depends only on what the approximation misses. A quarter turn is a fresh draw.
Kicks integrate that residual force along the rotation. Weighted by Gregory's rule rather than the
trapezoid rule, they cancel the leading error and stay symmetric, so the map is still reversible.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.util import log_density

from toolkit.bayes.model.priors import sample_prior
from toolkit.bayes.model.sites import get_site_name
from toolkit.bayes.model.spec import PriorMoments, Stage
from toolkit.bayes.samplers.likelihood import (
    Cells,
    Values,
    compute_cell_predictor,
    compute_scores,
    sum_log_likelihoods,
)
from toolkit.bayes.samplers.posterior import SampleStats
from toolkit.bayes.samplers.runtime import MODEL_LOCK, jit
from toolkit.bayes.samplers.scales import ScaleBijector, build_pooling_matrix
from toolkit.bayes.samplers.transport import Quadratic, transport

# Small posteriors are the least Gaussian, so they get shorter steps, which diverge less often.
TARGET_ACCEPTANCE, SMALL_TARGET_ACCEPTANCE, MAX_SMALL_SIZE = 0.85, 0.92, 3000
MIN_STEP_SIZE, MAX_STEP_SIZE = 0.01, 1.0
END_CORRECTIONS = (-5 / 8, 1 / 6, -1 / 24)  # Gregory's, by distance from an end of the trajectory
DIVERGENCE_THRESHOLD = 1000.0


class PotentialInputs(NamedTuple):
    """All that the potential depends on, apart from the stage and the position."""

    prior: PriorMoments
    cells: Cells
    quadratic: Quadratic
    bijector: ScaleBijector


class HMCState(NamedTuple):
    """The state of C chains that move in lockstep; each array has a leading axis of C."""

    position: Any
    potential: Any
    gradient: Any
    log_density: Any
    values: Values


class TransitionInputs(NamedTuple):
    """The random inputs of a transition. A trajectory length of 0 leaves the state as it is.

    Attributes:
        trajectory_length: In radians.
        momentum: (C, size) standard normal.
        uniform: (C,) for the Metropolis test.
        adaptation_rate: How strongly the transition tunes the step size.
    """

    trajectory_length: Any
    momentum: Any
    uniform: Any
    adaptation_rate: Any


class HMCInfo(NamedTuple):
    """The record of a transition, with the step size for the next one."""

    values: Values
    stats: SampleStats
    step_size: Any
    mode_estimate: Any


def convert_to_sites(stage: Stage, values: Values) -> dict[str, Any]:
    """The parameters by site name. Arrays may have leading axes."""
    parameters = dict(values)
    parameters |= stage.split_coefficients(parameters.pop("coefficients"))
    owners = build_pooling_matrix(stage).argmax(axis=1) if stage.pooled_roles else np.empty(0)
    for source, moment in (("mean", "mean"), ("pooled_sd", "sd")):
        vector = parameters.pop(source, None)
        for role in stage.pooled_roles:
            indices = owners[stage.columns[role]]
            parameters[f"{role}_{moment}"] = vector[
                ..., indices[0] if role == "cross_price" else indices
            ]
    return {get_site_name(stage.name, role): value for role, value in parameters.items()}


@partial(jit, static_argnums=0)
def run_transitions(
    stage: Stage,
    inputs: PotentialInputs,
    state: HMCState,
    step_size: Any,
    transitions: TransitionInputs,
) -> tuple[tuple[HMCState, Any], HMCInfo]:
    """Make the transitions along the leading axis of `transitions`, in one compiled call."""
    is_small = state.position.shape[1] <= MAX_SMALL_SIZE
    target = SMALL_TARGET_ACCEPTANCE if is_small else TARGET_ACCEPTANCE

    def run_transition(
        carry: tuple[HMCState, Any], transition: TransitionInputs
    ) -> tuple[Any, Any]:
        start, step_size = carry
        step_count = jnp.ceil(transition.trajectory_length / step_size).astype(int)
        end, momentum = _integrate_trajectory(stage, inputs, start, step_count, transition)
        start_energy = start.potential + (transition.momentum**2).sum(axis=1) / 2
        end_energy = end.potential + (momentum**2).sum(axis=1) / 2
        error = jnp.where(jnp.isfinite(end_energy), end_energy - start_energy, jnp.inf)
        acceptance = jnp.exp(jnp.minimum(0, -error))
        is_accepted = transition.uniform < acceptance
        state = jax.tree.map(partial(jax.vmap(jnp.where), is_accepted), end, start)
        step_size *= jnp.exp(transition.adaptation_rate * (acceptance.mean() - target))
        step_size = jnp.clip(step_size, MIN_STEP_SIZE, MAX_STEP_SIZE)
        stats = SampleStats(
            lp=state.log_density,
            energy=jnp.where(is_accepted, end_energy, start_energy),
            diverging=error > DIVERGENCE_THRESHOLD,
            acceptance_rate=acceptance,
            n_steps=jnp.full(error.shape, step_count),
        )
        mode_estimate = (state.position - state.gradient).mean(axis=0)
        return (state, step_size), HMCInfo(state.values, stats, step_size, mode_estimate)

    return jax.lax.scan(run_transition, (state, step_size), transitions)


def _integrate_trajectory(
    stage: Stage,
    inputs: PotentialInputs,
    start: HMCState,
    step_count: jax.Array,
    transition: TransitionInputs,
) -> tuple[HMCState, jax.Array]:
    """The state and the momentum at the end of a trajectory."""
    angle = transition.trajectory_length / jnp.maximum(step_count, 1)

    def apply_kick(index: Any, state: HMCState, momentum: jax.Array) -> jax.Array:
        corrections = jnp.array([*END_CORRECTIONS, 0])
        distances = jnp.minimum(jnp.array([index, step_count - index]), len(END_CORRECTIONS))
        weight = 1 + corrections[distances].sum()
        return momentum - weight * angle * (state.gradient - state.position)

    def integrate_step(index: jax.Array, carry: tuple[HMCState, Any]) -> tuple[HMCState, Any]:
        state, momentum = carry
        position = jnp.cos(angle) * state.position + jnp.sin(angle) * momentum
        momentum = jnp.cos(angle) * momentum - jnp.sin(angle) * state.position
        evaluate = partial(evaluate_position, stage, inputs, index == step_count - 1)
        if len(position) == 1:  # a batch axis of 1 would slow the gathers and products
            state = jax.tree.map(lambda array: array[None], evaluate(position[0]))
        else:
            state = jax.vmap(evaluate)(position)
        return state, apply_kick(index + 1, state, momentum)

    momentum = apply_kick(0, start, transition.momentum)
    return jax.lax.fori_loop(0, step_count, integrate_step, (start, momentum))


def evaluate_position(
    stage: Stage, inputs: PotentialInputs, needs_potential: Any, position: jax.Array
) -> HMCState:
    """One chain's state at `position`. Its densities are valid only if `needs_potential`."""
    prior, cells, quadratic, bijector = inputs

    def compute_inputs(position: jax.Array) -> tuple[Any, Any]:
        values, log_jacobian = transport(stage, prior, cells.design, quadratic, bijector, position)
        arguments = stage, prior, cells.outcomes.shape[1]
        with MODEL_LOCK:
            log_prior, _ = log_density(sample_prior, arguments, {}, convert_to_sites(stage, values))
        predictor = compute_cell_predictor(stage, cells, values)
        return (log_prior + log_jacobian, predictor, values.get("dispersion")), (log_prior, values)

    outputs, pull_back, (log_prior, values) = jax.vjp(compute_inputs, position, has_aux=True)
    transported_log_prior, *arguments = outputs
    (gradient,) = pull_back((jnp.ones(()), *compute_scores(stage, cells, *arguments)))
    log_likelihood = jax.lax.cond(
        needs_potential,
        lambda: sum_log_likelihoods(stage, cells, *arguments).sum(),
        lambda: jnp.zeros(()),
    )
    potential = -(transported_log_prior + log_likelihood)
    return HMCState(position, potential, -gradient, log_prior + log_likelihood, values)
