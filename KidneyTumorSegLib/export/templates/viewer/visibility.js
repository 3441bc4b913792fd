// Each structure's checkbox and opacity button, and the switch between before and after resection.

const TRANSLUCENT_OPACITY = 0.35;
// These exist only after resection.
const RESECTED_ROLES = ["remnant", "cut"];

class VisibilityControls {
  #meshes;
  #rows = [...document.querySelectorAll(".structure-controls")];
  #territoryCheckbox = document.getElementById("territories");
  #isResected = false;

  /** `meshes` are in the order of their controls. Each change calls `onChange`. */
  constructor(meshes, onChange) {
    this.#meshes = meshes;
    this.#territoryCheckbox?.addEventListener("change", ({ target }) => {
      for (const checkbox of document.querySelectorAll("[data-role=territory]")) {
        checkbox.checked = target.checked;
      }
      this.#updateRows();
    });
    document.getElementById("visibility").addEventListener("change", onChange);
    meshes.forEach((mesh, index) => {
      const button = this.#rows[index].querySelector("button");
      const translucentOpacity = mesh.opacity < 1 ? mesh.opacity : TRANSLUCENT_OPACITY;
      button.addEventListener("click", () => {
        mesh.opacity = mesh.opacity < 1 ? 1 : translucentOpacity;
        button.setAttribute("aria-pressed", mesh.opacity < 1);
        onChange();
      });
    });
    this.#updateRows();
  }

  get visibleMeshes() {
    const isChecked = (index) => this.#rows[index].querySelector("input").checked;
    return this.#meshes.filter((mesh, index) => mesh.indexCount > 0 && isChecked(index));
  }

  /** Shows the anatomy after the planned resections, or before them. */
  setResected(isResected) {
    this.#isResected = isResected;
    this.#updateRows();
  }

  #updateRows() {
    this.#meshes.forEach((mesh, index) => {
      const faceCount = mesh.indices.length / 3;
      const countBefore = RESECTED_ROLES.includes(mesh.role) ? 0 : faceCount;
      mesh.indexCount = 3 * (this.#isResected ? (mesh.remainingFaceCount ?? faceCount) : countBefore);
      const isCollapsed = mesh.role === "territory" && !this.#territoryCheckbox.checked;
      this.#rows[index].hidden = mesh.indexCount === 0 || isCollapsed;
    });
    if (this.#territoryCheckbox) this.#territoryCheckbox.parentElement.hidden = this.#isResected;
  }
}
