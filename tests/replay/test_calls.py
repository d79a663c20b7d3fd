"""Each kind of call, backward pass and update is replayed, and no program can tell."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import tinyreg
from tests.regularizers import rows as recipes
from tests.replay import loops
from tests.replay.loops import Plan
from tests.replay.observing import assert_unnoticed
from tinyreg import nn, optim
from tinyreg import regularizers as reg

FUNCTIONS = ("function", "masks")
CRITERION = nn.CrossEntropyLoss()
PLANS = {
    **{f"entry {x}": Plan(entry=x, batch="projected") for x in loops.ENTRIES},
    **{f"block {x}": Plan(blocks=(x,), head="one", late="retained") for x in loops.BLOCKS},
    **{f"head {x}": Plan(head=x, late="edits_output_in_graph", when=7) for x in loops.HEADS},
    **{f"batch {x}": Plan(batch=x) for x in loops.BATCHES},
    **{f"late {x}": Plan(late=x) for x in loops.USES},
    **{
        f"late {x} with Functions": Plan(late=x, blocks=FUNCTIONS, head="apart") for x in loops.USES
    },
    **{f"change {x}": Plan(change=x, optimizer="Adam") for x in loops.CHANGES},
    **{
        f"optimizer {x}": Plan(optimizer=x, change="schedules", late="gradients_with_graph")
        for x in loops.OPTIMIZERS
    },
}
# A replay of these calls could be told from eager mode.
EAGER = {
    *("entry edited", "block differentiates", "batch weights_view", "batch new_objects"),
    *("head overlapping", "head expanded", "head alias", "head fields"),
}


@pytest.mark.parametrize("name", PLANS)
def test_a_loop_cannot_tell(name):
    replays = assert_unnoticed(PLANS[name])
    expected = {"update"} if name in EAGER else {"forward", "backward", "update"}
    assert replays.keys() == expected - ({"backward"} if name == "head untracked_view" else set())


@pytest.mark.parametrize("use", loops.USES)
def test_the_call_that_records_acts_like_any_other(use):
    assert_unnoticed(Plan(use=use))


def test_threads_share_a_model():
    def program(see):
        net = loops.Net(loops.used_twice, [loops.BLOCKS["shared"]], loops.HEADS["dependent"])
        net.requires_grad_(False)

        def work(x):
            loops.total(output := net(x)).backward()
            return output, x.grad

        batches = [loops.rows().requires_grad_() for _ in range(200)]
        with ThreadPoolExecutor(4) as pool:
            see(list(pool.map(work, batches)))

    assert assert_unnoticed(program)["backward"] > 100


def test_an_input_may_become_a_view_of_a_buffer_that_the_call_edits():
    def program(see):
        net = loops.Net(loops.ENTRIES["plain"], [loops.averages], loops.HEADS["one"])
        for step in range(6):
            output = net((net.centre if step > 3 else tinyreg.ones(loops.WIDTH))[None])
            try:
                output.sum().backward()
            except RuntimeError as error:
                see(error)

    assert assert_unnoticed(program)["forward"]


def test_an_output_may_contain_itself():
    def head(net, h):
        result = loops.Result(h, [])
        result.rest.append(result)
        return result

    def program(see):
        net = loops.Net(loops.used_twice, [], head)
        for _ in range(5):
            result = net(loops.rows())
            see(result.scores, result.rest[0] is result)

    assert_unnoticed(program)


def right(active, x, y):
    active.loss(CRITERION, x, y).backward()


def own_pass(active, x, y):
    (nn.functional.cross_entropy(active.model(x), y) + active.penalty()).backward()


def bypasses_the_recipe(active, x, y):
    nn.functional.cross_entropy(active.model(x), y).backward()


def trains_on_the_data_loss(active, x, y):
    active.loss(CRITERION, x, y)
    active.data_loss.backward()


def scores_the_output_itself(active, x, y):
    active.loss(CRITERION, x, y)
    nn.functional.cross_entropy(active.output, y).backward()


def forgets_backward(active, x, y):
    active.loss(CRITERION, x, y)


def stays_in_eval_mode(active, x, y):
    active.model.eval()
    right(active, x, y)


MISTAKES = (
    *(own_pass, bypasses_the_recipe, trains_on_the_data_loss, scores_the_output_itself),
    *(forgets_backward, stays_in_eval_mode),
)


@pytest.mark.parametrize("row", recipes.ROWS, ids=repr)
def test_attached_loops_have_the_same_steps_and_the_same_errors(row):
    def train(see, early, late):
        model, (x, y) = recipes.network(), map(tinyreg.tensor, recipes.data())
        optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.5)
        with reg.attach(model, optimizer, [row.regularizer], seed=0) as active:
            for step in range(9):
                optimizer.zero_grad()
                (early if step < 6 else late)(active, x + step / 9, y)
                optimizer.step()
                see(active.output, active.data_loss, active.last_penalty, model.state_dict())
                if step % 4 == 3:
                    with active.evaluating():
                        see(active.end_epoch(model(x).square().mean()))
        see(model.state_dict())

    def program(see):
        pairs = [(right, late) for late in (right, *MISTAKES)] + [(own_pass, bypasses_the_recipe)]
        for early, late in pairs:
            try:
                train(see, early, late)
            except reg.InactiveError as error:
                see(error)

    assert assert_unnoticed(program).keys() == {"forward", "backward", "update"}
