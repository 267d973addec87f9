<!-- A four-legged crawler with two servos in each leg: the example model for jaxes.Robot. -->
<mujoco model="crawler">
  <!-- Few iterations of the solver, and contacts for the feet alone, make MJX fast. -->
  <option timestep="0.005" iterations="6" ls_iterations="8" integrator="implicitfast"/>
  <default>
    <joint damping="0.5" armature="0.01"/>
    <geom type="capsule" size="0.02" contype="0" conaffinity="0" rgba="0.3 0.5 0.8 1"/>
    <position kp="20" forcerange="-6 6" inheritrange="1"/>
    <default class="hip"><joint axis="0 0 1" range="-35 35"/></default>
    <default class="lift"><joint range="-35 35"/></default>
    <default class="foot"><geom type="sphere" size="0.025" contype="1" rgba="0.2 0.2 0.2 1"/></default>
  </default>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.8 0.8 0.8" rgb2="0.65 0.65 0.65" width="64" height="64"/>
    <texture type="skybox" builtin="gradient" rgb1="0.6 0.75 0.9" rgb2="1 1 1" width="32" height="192"/>
    <material name="tiles" texture="tiles" texuniform="true" texrepeat="2 2"/>
  </asset>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1" material="tiles" rgba="1 1 1 1"/>
    <body name="torso" pos="0 0 0.165">
      <freejoint/>
      <light mode="trackcom" pos="0 -1 3" dir="0 0.3 -1"/>
      <camera name="above" mode="trackcom" pos="0 0 1.2"/>
      <geom type="box" size="0.12 0.08 0.03" rgba="0.9 0.6 0.2 1"/>
      <body pos="0.1 0.08 0">
        <joint name="front_left_hip" class="hip"/>
        <joint name="front_left_lift" class="lift" axis="1 0 0"/>
        <geom fromto="0 0 0 0 0.12 0"/>
        <geom fromto="0 0.12 0 0 0.14 -0.14"/>
        <geom class="foot" pos="0 0.14 -0.14"/>
      </body>
      <body pos="0.1 -0.08 0">
        <joint name="front_right_hip" class="hip"/>
        <joint name="front_right_lift" class="lift" axis="-1 0 0"/>
        <geom fromto="0 0 0 0 -0.12 0"/>
        <geom fromto="0 -0.12 0 0 -0.14 -0.14"/>
        <geom class="foot" pos="0 -0.14 -0.14"/>
      </body>
      <body pos="-0.1 0.08 0">
        <joint name="back_left_hip" class="hip"/>
        <joint name="back_left_lift" class="lift" axis="1 0 0"/>
        <geom fromto="0 0 0 0 0.12 0"/>
        <geom fromto="0 0.12 0 0 0.14 -0.14"/>
        <geom class="foot" pos="0 0.14 -0.14"/>
      </body>
      <body pos="-0.1 -0.08 0">
        <joint name="back_right_hip" class="hip"/>
        <joint name="back_right_lift" class="lift" axis="-1 0 0"/>
        <geom fromto="0 0 0 0 -0.12 0"/>
        <geom fromto="0 -0.12 0 0 -0.14 -0.14"/>
        <geom class="foot" pos="0 -0.14 -0.14"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="front_left_hip"/><position joint="front_left_lift"/>
    <position joint="front_right_hip"/><position joint="front_right_lift"/>
    <position joint="back_left_hip"/><position joint="back_left_lift"/>
    <position joint="back_right_hip"/><position joint="back_right_lift"/>
  </actuator>
</mujoco>
