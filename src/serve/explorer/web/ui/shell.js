// Text for a POSIX shell, in which whatever a user or a schema wrote stays text.

/** @param {string} word */
export function quoted(word) {
  return /^[\w./:@][\w./:=,@-]*$|^--[\w./:=,@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/**
 * A here-document, to follow a command.
 * @param {string} text
 */
export function standardInput(text) {
  let end = "EOF";
  while (text.includes(end)) end += "_";
  return `<<'${end}'\n${text.replace(/\n$/, "")}\n${end}`;
}
