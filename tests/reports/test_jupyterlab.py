"""A real JupyterLab in headless Chromium, on a study in which nothing has been run, offline and with no cache."""

import json
import re
import shutil
import subprocess
import time
import tomllib
import uuid

import numpy as np
import pytest
from helpers import ROOT, create_test_image, save_image
from photo_helpers import DARK
from playwright.sync_api import expect, sync_playwright

from lowlight.files import hash_file
from lowlight.inference.photos.records import RECORDS_FILENAME
from lowlight.io.readers import read_rgb
from lowlight.study.scaffold import create_study

TIMEOUT_MS = 120_000
LAPTOP_SCREEN_HEIGHT = 700  # of the visible page, in CSS pixels
IS_KERNEL_IDLE = "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
# The model of the open notebook includes the cells that JupyterLab has not rendered.
CODE_CELLS = "window.jupyterapp.shell.currentWidget.content.model.toJSON().cells.filter(c => c.cell_type == 'code')"


def execute_command(page, command):
    page.evaluate("command => window.jupyterapp.commands.execute(command).then(() => null)", command)


def run_all_cells(page):
    """Wait until the kernel is idle, and the last code cell has finished or a cell has raised an exception."""
    execute_command(page, "notebook:clear-all-cell-outputs")  # stored outputs would look like finished cells
    execute_command(page, "notebook:run-all-cells")
    has_finished = f"{CODE_CELLS}.at(-1).execution_count !== null"
    has_failed = f"{CODE_CELLS}.some(cell => cell.outputs.some(output => output.output_type == 'error'))"
    page.wait_for_function(f"{IS_KERNEL_IDLE} && ({has_finished} || {has_failed})", polling=100)


def list_cell_errors(page):
    outputs = [output for cell in page.evaluate(CODE_CELLS) for output in cell["outputs"]]
    return ["\n".join(output["traceback"]).strip() for output in outputs if output["output_type"] == "error"]


def activate_widgets(page):
    run_all_cells(page)
    assert list_cell_errors(page) == []
    expect(page.locator(".widget-image").first).to_be_visible(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def jupyterlab(tmp_path_factory):
    """Yield a function that opens a notebook and returns its page, and the directory of the study."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    base_directory = tmp_path_factory.mktemp("lab")
    token = uuid.uuid4().hex
    create_study(base_directory / "study")
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--IdentityProvider.token={token}",
        "--expose-app-in-browser",
    ]
    options += ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    options += ["--LabApp.extension_manager=readonly"]
    # Install the package's Jupyter configuration as pip would, since the environment may predate it.
    wheel_options = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    for source, destination in wheel_options["shared-data"].items():
        shutil.copytree(ROOT / source, base_directory / destination)
    with pytest.MonkeyPatch.context() as patch:
        for name in "JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR":
            patch.setenv(name, str(base_directory / "jupyter"))
        patch.setenv("JUPYTER_CONFIG_PATH", str(base_directory / "etc/jupyter"))
        patch.setenv("HF_HUB_OFFLINE", "1")
        for name in "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "JUPYTER_DATA_DIR":
            patch.setenv(name, str(base_directory / name.lower()))
        server = subprocess.Popen(["jupyter", "lab", *options], cwd=base_directory / "study", stderr=subprocess.DEVNULL)
    try:
        while not list(base_directory.glob("jupyter/jpserver-*-open.html")):
            assert server.poll() is None
            time.sleep(0.2)
        url = json.loads(next(base_directory.glob("jupyter/jpserver-*.json")).read_text())["url"]
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium)

            def open_notebook(notebook):
                page = browser.new_page(viewport={"width": 1300, "height": 9000})
                page.set_default_timeout(TIMEOUT_MS)
                page.goto(f"{url}lab/workspaces/{uuid.uuid4().hex}/tree/notebooks/{notebook}.ipynb?token={token}")
                page.wait_for_function(IS_KERNEL_IDLE)
                return page

            yield open_notebook, base_directory / "study"
    finally:
        server.terminate()
        server.wait()


def assert_image_changes(page, action):
    image = page.locator(".widget-image").first
    previous_source = image.get_attribute("src")
    action()
    expect(image).not_to_have_attribute("src", previous_source, timeout=TIMEOUT_MS)


def test_slider_redraws_figure_and_reopened_notebook_shows_a_still_picture(jupyterlab):
    open_notebook, _ = jupyterlab
    page = open_notebook("01_hvi_colour_space")
    activate_widgets(page)
    assert_image_changes(page, lambda: page.locator(".noUi-base").first.click(position={"x": 10, "y": 1}))

    execute_command(page, "docmanager:save")
    page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.close()
    page = open_notebook("01_hvi_colour_space")
    widget_output = page.locator(".jp-CodeCell", has_text="def draw_color_solid").locator(".jp-OutputArea")
    expect(widget_output.locator(".jp-RenderedImage img")).to_be_visible(timeout=TIMEOUT_MS)
    expect(page.locator(".jp-Notebook")).not_to_contain_text(re.compile("Error displaying widget|Loading widget"))


def test_missing_clip_weights_are_one_message_after_the_cells_that_need_none(jupyterlab):
    open_notebook, _ = jupyterlab
    page = open_notebook("04_clip_guidance")
    run_all_cells(page)
    [error] = list_cell_errors(page)
    assert re.search("Cannot download timm/vit_base.* it is not cached", error)
    assert "Traceback" not in error
    expect(page.locator(".jp-RenderedImage img")).to_have_count(1)  # the diagram


def upload_file(page, path):
    with page.expect_file_chooser() as chooser:
        page.locator(".widget-upload").click()
    chooser.value.set_files(path)


def wait_for_status(page, text):
    expect(page.locator(".widget-html-content", has_text=text)).to_be_visible(timeout=TIMEOUT_MS)


def save_result(page, expected_path):
    page.locator("button.widget-button", has_text="Save").click()
    wait_for_status(page, f"Saved {expected_path}")


def test_photo_is_uploaded_enhanced_saved_and_downloaded(jupyterlab, tmp_path):
    open_notebook, study_directory = jupyterlab
    page = open_notebook("12_your_photos")
    activate_widgets(page)
    assert page.locator(".widget-upload").bounding_box()["y"] < LAPTOP_SCREEN_HEIGHT
    input_image = create_test_image(0, (300, 200)) // 6
    assert_image_changes(page, lambda: upload_file(page, save_image(tmp_path / "my 夜 <b>.jpg", input_image)))
    wait_for_status(page, "Showing my 夜 <b>.jpg")
    for suffix in ".jpg", "-2.jpg":
        result_path = f"outputs/your-photos/my 夜 <b>_gainnet-photo_+0.0ev{suffix}"
        save_result(page, result_path)
        assert np.mean(read_rgb(study_directory / result_path)) > 2 * input_image.mean()

    with page.expect_download() as download:
        page.locator("button.widget-button", has_text="Download").click()
    assert download.value.suggested_filename.endswith("_gainnet-photo_+0.0ev.jpg")
    assert hash_file(download.value.path()) == hash_file(study_directory / result_path)

    messages = page.locator(".widget-vbox").first
    expect(messages).not_to_contain_text("Warning")
    page.locator(".widget-dropdown select").select_option("gainnet-lol-v1")
    wait_for_status(page, "Warning: gainnet-lol-v1")
    save_result(page, "outputs/your-photos/my 夜 <b>_gainnet-lol-v1_+0.0ev.jpg")

    (tmp_path / "notes.jpg").write_text("This is not an image.")
    upload_file(page, tmp_path / "notes.jpg")
    expect(page.locator(".widget-html-content b", has_text="cannot be read")).to_have_text(
        "notes.jpg: cannot be read (it is not in a supported image format)", timeout=TIMEOUT_MS
    )
    expect(messages).not_to_contain_text("Saved")
    expect(page.locator(".widget-image")).to_be_hidden()
    page.locator("button.widget-button", has_text="Download").click()
    wait_for_status(page, "No result for notes.jpg: cannot be read (it is not in a supported image format)")


def test_50mb_upload_and_typed_path_are_saved(jupyterlab, tmp_path):
    """Upload a file that exceeds Jupyter's websocket limit of 10 MiB."""
    open_notebook, study_directory = jupyterlab
    page = open_notebook("12_your_photos")
    activate_widgets(page)
    records_path = study_directory / "outputs/your-photos" / RECORDS_FILENAME

    typed_path = save_image(study_directory / "typed.png", DARK[::-1])
    path_box = page.locator(".widget-text input")
    path_box.fill("typed.png")
    assert_image_changes(page, lambda: path_box.press("Enter"))
    save_result(page, "outputs/your-photos/typed_gainnet-photo_+0.0ev.png")
    assert hash_file(typed_path) in records_path.read_text()

    upload = save_image(tmp_path / "large.jpg", DARK)
    upload.write_bytes(upload.read_bytes() + np.random.default_rng(0).bytes(50 * 10**6))  # few pixels, for speed
    assert_image_changes(page, lambda: upload_file(page, upload))
    expect(path_box).to_have_value("")
    save_result(page, "outputs/your-photos/large_gainnet-photo_+0.0ev.jpg")
    assert hash_file(upload) in records_path.read_text()
