"""Buttons that transfer a file between the browser and the kernel, which may run on different machines."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets


class UploadButton(anywidget.AnyWidget, ipywidgets.ValueWidget):
    """Receives a file in 4 MiB chunks, because Jupyter drops a websocket message above 10 MiB.

    `value` is the path of the last complete upload, or None. Each upload deletes the previous one.
    """

    value = traitlets.Instance(Path, allow_none=True)
    _esm = """
    function render({ model, el }) {
      const CHUNK_BYTES = 4 * 2 ** 20;
      const input = Object.assign(document.createElement("input"), { type: "file", hidden: true });
      const button = Object.assign(document.createElement("button"), { textContent: "Upload a photo" });
      button.className = "jupyter-widgets jupyter-button widget-upload mod-primary";
      button.onclick = () => input.click();
      input.onchange = async () => {
        const [file] = input.files;
        if (!file) return;
        button.disabled = true;
        try {
          for (let offset = 0; offset === 0 || offset < file.size; offset += CHUNK_BYTES) {
            const chunk = await file.slice(offset, offset + CHUNK_BYTES).arrayBuffer();
            model.send({ name: file.name, size: file.size, offset }, undefined, [chunk]);
          }
        } finally {
          button.disabled = false;
          input.value = "";
        }
      };
      el.append(button, input);
    }
    export default { render };
    """

    def __init__(self, directory: Path, report_status: Callable[[str], None]) -> None:
        """Store uploads below `directory`. Call `report_status` with the progress or an error."""
        super().__init__()
        self._directory = directory
        self._report_status = report_status
        self._partial_path: Path | None = None
        self.on_msg(self._receive_chunk)

    def _receive_chunk(self, _: object, header: dict[str, Any], buffers: list[bytes]) -> None:
        try:
            if header["offset"] == 0:
                self._partial_path = Path(tempfile.mkdtemp(dir=self._directory)) / Path(header["name"]).name
            if self._partial_path is None:  # an earlier chunk of this file failed
                return
            with self._partial_path.open("ab") as file:
                file.write(buffers[0])
                byte_count = file.tell()
        except OSError as error:
            self._partial_path = None
            self._report_status(f"{header['name']}: the upload failed ({error.strerror})")
            return
        self._report_status(f"Uploaded {byte_count / 1e6:.1f} of {header['size'] / 1e6:.1f} MB")
        if byte_count == header["size"]:
            previous_path = self.value
            self.value = self._partial_path
            if previous_path:
                shutil.rmtree(previous_path.parent)


class DownloadButton(anywidget.AnyWidget):
    """Calls `create_file` when clicked, and has the browser download the file that it returns, unless that is None."""

    _esm = """
    function render({ model, el }) {
      const button = Object.assign(document.createElement("button"), { textContent: "Download" });
      button.className = "jupyter-widgets jupyter-button widget-button";
      let isPending = false;  // every view of the widget receives the reply
      button.onclick = () => {
        isPending = true;
        model.send({});
      };
      model.on("msg:custom", ({ name }, [content]) => {
        if (isPending && name) {
          const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
          Object.assign(document.createElement("a"), { href, download: name }).click();
          setTimeout(() => URL.revokeObjectURL(href), 60_000);
        }
        isPending = false;
      });
      el.append(button);
    }
    export default { render };
    """

    def __init__(self, create_file: Callable[[], Path | None]) -> None:
        super().__init__()
        self._create_file = create_file
        self.on_msg(self._send_file)

    def _send_file(self, *_: object) -> None:
        if path := self._create_file():
            self.send({"name": path.name}, [path.read_bytes()])
        else:
            self.send({"name": None})
