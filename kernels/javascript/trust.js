/**
 * Makes Node trust the certificates that NODE_EXTRA_CA_CERTS names, for cell.js. Node itself reads
 * that variable only as it starts, and a sandbox's variables are set later.
 */
"use strict";

const { readFileSync } = require("node:fs");

/** @type {Buffer | undefined} */
let certificates;

/** @param {string} path */
function addExtraCertificates(path) {
  const isFirst = certificates === undefined;
  try {
    certificates = readFileSync(path);
  } catch {
    return; // Node too goes on without a file that it cannot read.
  }
  if (!isFirst) return;

  const tls = require("node:tls");
  const { createSecureContext } = tls;
  tls.createSecureContext = (options) => {
    const secureContext = createSecureContext(options);
    if (!options?.ca) secureContext.context.addCACert(certificates);
    return secureContext;
  };
}

module.exports = { addExtraCertificates };
