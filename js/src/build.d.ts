/** Set by build.js. An audit shows concepts and never changes them, so its bundle leaves out the code for that. */
declare const IN_AUDIT: boolean;
