// Draws opaque and translucent meshes with WebGL 2.

const VERTEX_SHADER = `#version 300 es
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
uniform mat4 rasToClip;
uniform mat3 rasToView;
out vec3 viewNormal;
void main() {
  viewNormal = rasToView * normal;
  gl_Position = rasToClip * vec4(position, 1.0);
}`;

const FRAGMENT_SHADER = `#version 300 es
precision mediump float;
const vec3 LIGHT_DIRECTION = vec3(-0.35, 0.45, 0.82);
uniform vec4 color;
in vec3 viewNormal;
out vec4 fragmentColor;
void main() {
  float diffuse = max(dot(normalize(viewNormal), LIGHT_DIRECTION), 0.0);
  fragmentColor = vec4(color.rgb * (0.4 + 0.6 * diffuse), 1.0) * color.a;
}`;

// Every role, from the innermost to the outermost.
const TRANSLUCENT_DRAW_ORDER = [
  ...["clamp", "proposal", "cut", "other", "cyst", "tumor", "lesion", "margin"],
  ...["territory", "ischemic", "remnant", "kidney", "bone", "skin"],
];
// After a depth prepass, only the nearest surface of these tints the structures inside it.
const SINGLE_LAYER_ROLES = ["remnant", "kidney", "bone", "skin"];

class MeshRenderer {
  #gl;
  #program;
  #vertexArrays;
  #sceneBounds;

  /** Uploads `meshes` to the WebGL 2 context `gl`. */
  constructor(gl, meshes) {
    this.#gl = gl;
    this.#program = this.#linkProgram();
    this.#vertexArrays = new Map(meshes.map((mesh) => [mesh, this.#uploadMesh(mesh)]));
    this.#sceneBounds = computeBounds(meshes.map((mesh) => mesh.positions));
    gl.useProgram(this.#program);
    for (const capability of [gl.DEPTH_TEST, gl.CULL_FACE, gl.BLEND]) gl.enable(capability);
    gl.depthFunc(gl.LEQUAL);
    // Colors are premultiplied by alpha, and the page's background shows through.
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
  }

  drawMeshes(meshes, camera) {
    const gl = this.#gl;
    const { right, up, near } = camera.axes;
    const clipMatrix = camera.computeClipMatrix(this.#sceneBounds);
    gl.viewport(0, 0, gl.drawingBufferWidth, gl.drawingBufferHeight);
    gl.uniformMatrix4fv(this.#getUniform("rasToClip"), true, clipMatrix);
    gl.uniformMatrix3fv(this.#getUniform("rasToView"), true, [...right, ...up, ...near]);
    gl.depthMask(true);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    for (const mesh of meshes) if (mesh.opacity === 1) this.#drawMesh(mesh);
    for (const role of TRANSLUCENT_DRAW_ORDER) {
      const layer = meshes.filter((mesh) => mesh.role === role && mesh.opacity < 1);
      const isSingleLayer = SINGLE_LAYER_ROLES.includes(role);
      gl.depthMask(isSingleLayer);
      if (isSingleLayer) for (const mesh of layer) this.#drawMesh(mesh, 0);
      for (const mesh of layer) this.#drawMesh(mesh);
    }
  }

  #drawMesh(mesh, opacity = mesh.opacity) {
    const gl = this.#gl;
    gl.uniform4f(this.#getUniform("color"), ...mesh.color, opacity);
    gl.bindVertexArray(this.#vertexArrays.get(mesh));
    const indexType = mesh.indexBytes === 2 ? gl.UNSIGNED_SHORT : gl.UNSIGNED_INT;
    gl.drawElements(gl.TRIANGLES, mesh.indexCount, indexType, 0);
  }

  #getUniform(name) {
    return this.#gl.getUniformLocation(this.#program, name);
  }

  #linkProgram() {
    const gl = this.#gl;
    const program = gl.createProgram();
    const sources = [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]];
    for (const [type, source] of sources) {
      const shader = gl.createShader(type);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    if (!gl.getProgramParameter(program, gl.LINK_STATUS)) {
      throw new Error(`Cannot link the shader program: ${gl.getProgramInfoLog(program)}`);
    }
    return program;
  }

  #uploadMesh({ positions, normals, indices }) {
    const gl = this.#gl;
    const vertexArray = gl.createVertexArray();
    const uploadBuffer = (target, data) => {
      gl.bindBuffer(target, gl.createBuffer());
      gl.bufferData(target, data, gl.STATIC_DRAW);
    };
    gl.bindVertexArray(vertexArray);
    uploadBuffer(gl.ELEMENT_ARRAY_BUFFER, indices);
    [[positions, gl.FLOAT], [normals, gl.BYTE]].forEach(([data, type], location) => {
      uploadBuffer(gl.ARRAY_BUFFER, data);
      gl.enableVertexAttribArray(location);
      gl.vertexAttribPointer(location, 3, type, type === gl.BYTE, 0, 0);
    });
    return vertexArray;
  }
}
