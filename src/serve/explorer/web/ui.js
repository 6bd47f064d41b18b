import { start } from "./ui/app.js";

start();
