"""In JupyterLab, dealing turns an answer cell into the student's case, once."""

import shutil

from playwright.sync_api import expect

from helpers import ROOT

CELLS = "jupyterapp.shell.currentWidget.content.widgets"
ANSWER = f"{CELLS}.find(c => c.model.getMetadata('nbgrader')?.grade_id === name).model.sharedModel"
RUN_ALL = "jupyterapp.commands.execute('notebook:run-all-cells').then(() => 0)"


def test_a_case_is_dealt_into_its_cell_and_run_all_keeps_an_edit(serve, photograph, tmp_path):
    shutil.copytree(ROOT / "notebooks/07_rounds", tmp_path, dirs_exist_ok=True)
    with serve(["jupyterlab", "--ip=127.0.0.1"], tmp_path) as page:

        def read(name):
            return page.evaluate(f"name => {ANSWER}.source", name)

        def write(name, text):
            page.evaluate(f"([name, text]) => {ANSWER}.setSource(text)", [name, text])

        def run_all():
            last = f"{CELLS}.at(-1).model.executionCount"
            before = page.evaluate(last) or 0
            page.evaluate(RUN_ALL)
            page.wait_for_function(f"{last} > {before}")

        page.set_viewport_size({"width": 1280, "height": 2400})
        page.goto("/lab/tree/07_rounds.ipynb")
        expect(page.get_by_text("| Idle")).to_be_visible()
        count = page.evaluate(f"{CELLS}.length")
        write("student_id", "student_id = 'Ada'")
        run_all()
        for number in (1, 2, 3, 4):
            assert f'# Case {number} of "ada"' in read(f"case_{number}").splitlines()[1]
        write("case_1", edited := read("case_1") + "\n    print('my own work')")
        run_all()
        assert read("case_1") == edited and page.evaluate(f"{CELLS}.length") == count
        for place in range(0, count, 8):
            page.evaluate(f"jupyterapp.shell.currentWidget.content.scrollToItem({place}, 'start')")
            photograph(page, f"rounds_{place:02}")
