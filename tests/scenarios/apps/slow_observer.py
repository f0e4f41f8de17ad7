import os

from stage import FOLDER, WORKER, note, pass_gate

from wakeline import App, Transition

app = App()
positions = os.open(FOLDER / f"{WORKER}.positions", os.O_WRONLY | os.O_CREAT)
count = 0


@app.observer("slow", timeout=600)
async def watch(transition: Transition) -> None:
    """Writes down each position, and stalls halfway."""
    global count
    os.write(positions, b"%d\n" % transition.position)
    count += 1
    if count == 150_000:
        note("stalls")
        await pass_gate("halfway")
